"""A manager with placement = "cluster", when a host crashes or is paused, or etcd is lost."""

import signal

from support import placement, servers

GOLD = 'tally(60, function(id) return players:agent_call(id, "gold") end)'
MEMBERS = 'host("keepers", "resident") host("events", "batch") host("players", "freeze")'


class Faults(placement.TestCase):
    lease = 2

    def test_a_crash_loses_no_agent(self):
        a, b = self.cluster("a b", MEMBERS)
        self.wait_for_owners(b, "a b", "keepers")
        self.wait_for_owners(b, "a b", "events")
        b.do('for id = 1, 20 do keepers:agent_call(tostring(id), "add", 1) end events:multi_load_agent(range(30))')
        b.do('events:multi_destroy_agent(range(10)) keepers:destroy_agent(id_on(keepers, "a"))')
        b.do('for id = 1, 60 do players:agent_call(id, "remind", 1.5, 1) end x = id_on(players, "a")')
        a.do('y = id_on(players, "b") players:get_or_load_agent(y, { owner = skynet.self() })')
        running = b.begin('attempt(players, 15, x, "hold", "add", 100)')
        a.daemon.wait_for_log("holding")
        a.kill()
        self.assertEqual(running(), "interrupted nil")
        self.check(b, 'attempt(players, 0.05, x, "add", 100)', "timeout false")
        b.do('for id = 1, 60 do players:agent_send(id, "add", 10) end')
        self.wait_until(b, GOLD, "11=60")
        self.wait_until(b, "tally(20, function(id) return keepers:peek(id) end)", "active=19 nil=1")
        self.wait_until(b, "tally(30, function(id) return events:peek(id) end)", "active=20 nil=10")
        self.check(b, "type(keepers:ids()[1]), players:stats().frozen", "string 60")
        self.check(b, 'tally(30, function(id) return attempt(events, 9, id, "gold") end)', "0=20 not_open false=10")

    def test_members_follow_a_move(self):
        (a,) = self.cluster("a", MEMBERS + ' host("rare", "batch", { idle = 0.01 })')
        a.do("keepers:multi_load_agent(range(20)) events:multi_load_agent(range(20)) rare:multi_load_agent(range(20))")
        b = self.node("b", MEMBERS + ' host("rare", "batch", { idle = 0.01 })')
        b.do("events:multi_destroy_agent(range(5))")
        self.stop(a)
        self.wait_until(b, "keepers:stats().serving, events:stats().serving", "20 15")
        self.check(b, 'tally(21, function(id) return attempt(rare, 9, id, "gold") end)', "0=20 not_open false=1")
        self.stop(b)
        c = self.node("c", MEMBERS)
        self.wait_until(c, "keepers:stats().serving, events:stats().serving", "20 15")

    def test_a_node_comes_back_at_once_under_its_name(self):
        self.lease = 60
        a, b = self.cluster("a b")
        b.do('for id = 1, 60 do players:agent_call(id, "add", 1) end')
        a.kill()
        self.wait_until(b, 'pcall(cluster.call, "a", ".service", "LIST") and 1 or 0', "0")
        b.do('for id = 1, 60 do players:agent_send(id, "add", 1) end')
        self.node("a", cluster_address=f"127.0.0.1:{a.port}")
        self.check(b, GOLD, "2=60")
        self.wait_for_owners(b, "a b")

    def test_a_paused_node_answers_nothing_from_old_state(self):
        a, b = self.cluster("a b")
        b.do('for id = 1, 60 do players:agent_call(id, "add", 1) end x = id_on(players, "a")')
        self.pause(a)
        self.check(b, 'attempt(players, 15, x, "add", 100)', "interrupted nil")
        b.do('for id = 1, 60 do players:agent_call(id, "add", 1) end')
        seen = a.begin('tally(60, function(id) return players:agent_call(id, "gold") % 100 end)')
        self.resume(a)
        self.assertEqual(seen(), "2=60")
        self.wait_for_owners(b, "a b")
        self.check(b, 'tally(60, function(id) return players:agent_call(id, "add", 1) % 100 end)', "3=60")

    def test_a_host_checks_for_a_pause_even_before_its_timer_has_woken(self):
        """With the heartbeat's timer held back, only the request itself can show that time has passed."""
        (a,) = self.cluster("a")
        a.do('players:agent_call(1, "add", 1)')
        hold_beat = (
            "local skynet = require 'skynet' local timeout = skynet.timeout "
            f"function skynet.timeout(ticks, action) if ticks == {self.lease} / 8 * 100 then "
            "skynet.error 'beat held' else return timeout(ticks, action) end end "
            "require('skynet.cluster.internal.members').confirm = function() skynet.error 'confirms' return true end"
        )
        a.do(f'assert(skynet.call(".agent_manager.players", "debug", "RUN", [[{hold_beat}]]))')
        a.daemon.wait_for_log("beat held")
        a.do(f"skynet.sleep({self.lease} * 50 + 1)")
        self.check(a, 'players:agent_call(1, "gold")', "1")
        self.assertIn("confirms", a.daemon.log())

    def test_a_node_without_a_lease_learns_of_its_successor_from_the_store(self):
        (a,) = self.cluster("a")
        a.do('players:agent_call(1, "add", 1)')
        self.etcd[0].pause()
        self.addCleanup(self.etcd[0].resume)
        self.wait_until(a, 'require("skynet.cluster.internal.members").self().has_lease', "false")
        self.check(a, 'players:agent_call(1, "gold"), players:agent_call(2, "gold")', "1 0")
        # A node of another etcd cannot be reached, as in a partition. It must also go on from the stored map.
        self.etcd = [self.start_server(servers.Etcd())]
        (b,) = self.cluster("b")
        self.check(b, 'players:agent_call(1, "add", 1)', "2")
        self.check(
            a, 'attempt(players, 0.5, 1, "gold"), attempt(players, 0.5, 3, "add", 1)', "timeout false timeout false"
        )
        self.check(b, 'players:agent_call(1, "add", 1), players:agent_call(3, "gold")', "3 0")
        a.daemon.wait_for_log("has lost its shards")
        a.kill()

    def test_a_direct_request_to_a_node_without_a_lease_is_confirmed_by_the_store(self):
        (a,) = self.cluster("a")
        a.do("first = players:get_or_load_agent(1) function ask(...) return select(2, pcall(skynet.call, ...)) end")
        a.do('function version(id) return skynet.call(".agent_store", "lua", "load", "players", id).version.number end')
        own = 'require("skynet.cluster.internal.members").self().has_lease'
        self.etcd[0].pause()
        self.addCleanup(self.etcd[0].resume)
        self.wait_until(a, own, "false")
        a.do("second, third = players:get_or_load_agent(2), players:get_or_load_agent(3)")
        self.check(a, 'ask(third, "lua", "gold"), version "3"', "0 2")
        a.do('for id = 1, 2 do skynet.call(".agent_store", "lua", "load", "players", tostring(id), true, 7) end')
        self.assertIn("this copy is stale", a.run('ask(first, "lua", "gold")'))
        self.assertIn("this copy is stale", a.run('ask(second, "lua", "gold")'))
        a.daemon.expect_log("another copy has written")
        self.etcd[0].resume()
        self.wait_until(a, own, "true")
        a.do('third = players:get_or_load_agent(3) before = version "3"')
        self.check(a, 'ask(third, "lua", "gold"), version "3" - before', "0 0")

    def test_a_killed_manager_gives_up_its_shards(self):
        a, b = self.cluster("a b")
        b.do('for id = 1, 60 do players:agent_call(id, "add", 1) end')
        a.do('skynet.kill(skynet.localname ".agent_manager.players")')
        self.wait_for_owners(a, "b")
        self.check(a, GOLD, "1=60")
        self.wait_until(a, 'pcall(host, "players", "freeze")', "true")
        self.wait_for_owners(b, "a b")
        self.check(b, GOLD, "1=60")

    def test_nodes_serve_without_etcd(self):
        a, b = self.cluster("a b")
        gate = self.gateway()
        self.etcd[0].pause()
        self.addCleanup(self.etcd[0].resume)
        for member in (a, b):
            self.wait_until(member, 'require("skynet.cluster.internal.members").self().has_lease', "false")
        gate.do("start_traffic(players, 60) await_traffic() stop_traffic()")
        self.etcd[0].resume()
        for member in (a, b):
            self.wait_until(member, 'require("skynet.cluster.internal.members").self().has_lease', "true")
        self.wait_for_owners(gate, "a b")
        self.wait_until(gate, 'tally(60, function(id) return attempt(players, 9, id, "gold") end)', "0=60")
        a.daemon.send_signal(signal.SIGTERM)
        self.assertEqual(a.daemon.wait(), 0)
