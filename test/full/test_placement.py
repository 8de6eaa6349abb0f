"""A manager with placement = "cluster", while its hosts stay or leave in good order."""

import signal

from support import node, placement

STATES = "tally(60, function(id) return players:peek(id) end)"
GOLD = 'tally(60, function(id) return players:agent_call(id, "gold") end)'
RELEASE = 'skynet.register ".released"'


class Methods(placement.TestCase):
    def test_every_method_works_from_a_node_that_hosts_nothing(self):
        a, b = self.cluster("a b")
        gate = self.gateway()
        self.check(
            gate, 'tally(60, function(id) return players:agent_call(id, "node") == players:where(id) end)', "true=60"
        )
        self.assertRegex(gate.run("tally(60, function(id) return players:where(id) end)"), r"^a=\d\d b=\d\d$")
        self.check(gate, 'players:where "7" == players:where(7), #players:ids(), players:stats().live', "true 60 60")
        self.check(gate, "#players:multi_load_agent(range(40))", "40")
        self.check(gate, STATES, "active=40 frozen=20")
        gate.do('players:broadcast_agent(nil, "add", 1) players:broadcast_all("add", 10)')
        gate.do('players:broadcast_agent({ 1, 2, "2", 50, 99 }, "add", 100)')
        self.check(gate, GOLD, "10=20 111=2 11=38")
        gate.do("address, token, place = players:get_or_load_agent(1)")
        self.check(gate, 'cluster.call(place, address, "gold")', "111")
        self.check(gate, "players:agent_freeze(1, token - 1), players:agent_freeze(1, token)", "false true")
        gate.do('_, problem = pcall(players.agent_call, players, id_on(players, "a"), "raise", "poor")')
        self.check(gate, 'problem:match "^%C*"', "call failed: poor")
        a.daemon.expect_log("poor")
        self.check(gate, 'select(2, players:try_call(9, 1, "raise", { needs = 5 })).value.needs', "5")
        self.check(gate, 'attempt(players, 9, 1, "nonsense")', "unknown_command false")
        self.assertIn("an agent's id is an integer or a string", gate.run('players:agent_call(1.5, "gold")'))
        self.check(gate, 'players:post(3, "add", 1000), players:erase(4), players:agent_call(4, "gold")', "true true 0")
        self.wait_until(gate, 'players:agent_call(3, "gold")', "1011")
        gate.do('text = require("agent_manager.internal.cluster.wire").RETURNED')
        self.check(gate, 'players:agent_call(4, "echo", text) == text, players:agent_call(4, "gold")', "true 1")
        gate.do("players:check_agent_expire() players:check_agent_expire(1) players:check_lru_capacity()")
        self.check(
            gate,
            'agent_manager.open("players", "a"):agent_call(id_on(players, "b"), "node")',
            f"b {gate.run('id_on(players, [[b]])')}",
        )
        self.check(
            gate, "players:destroy_agent(1), players:multi_destroy_agent(range(59)), #players:ids()", "true true 1"
        )
        self.check(a, 'players:agent_call(60, "use", "players", "destroy_agent", 60)', "true")
        self.wait_until(b, "#players:ids()", "0")

    def test_the_relay_finds_the_host_of_every_kind_of_id(self):
        """It reads ids in their packed forms, and keeps one route for a shard, whatever the manager."""
        self.cluster("a b", 'host("players", "freeze") host("guilds", "freeze")', "guilds")
        gate = self.gateway()
        self.wait_for_owners(gate, "a b")
        gate.do(
            'guilds, list = agent_manager.open "guilds", { math.mininteger, math.maxinteger } '
            "for n = 0, 7 do for _, id in ipairs { n, 300 + n, 70000 + n, -1 - n, (1 << 31) + n, (1 << 40) + n, "
            '"p" .. n, tostring(900 + n), ("x"):rep(28 + n) } do list[#list + 1] = id end end'
        )
        gate.do('for _, id in ipairs(list) do guilds:agent_call(id, "add", 5) players:agent_call(id, "add", 1) end')
        is_right = (
            "tally(#list, function(n) local id = list[n] local place = players:where(id) "
            'return players:agent_call(id, "node") == place and players:agent_call(id, "node") == place '
            'and guilds:agent_call(id, "gold") == 5 and players:agent_call(id, "gold") == 1 end)'
        )
        self.check(gate, f"{is_right}, {is_right}, players:stats().live", "true=74 true=74 74")

    def test_many_calls_at_once_each_get_their_own_answer(self):
        """More than the relay has slots for, of all sizes, with failures and sends among them."""
        a, b = self.cluster("a b")
        gate = self.gateway()
        gate.do(
            "left, wrong = 6000, 0 for n = 1, left do skynet.fork(function() "
            'local id, text = n % 2 == 0 and n % 7 or "p" .. n % 7, ("x"):rep(n % 100 == 0 and 3 * n or n % 40) '
            'if n > 5000 and n % 50 == 0 then players:agent_send(id, "gold") end '
            'local ok, back = pcall(players.agent_call, players, id, n == 5999 and "raise" or "echo", text .. n) '
            'left, wrong = left - 1, wrong + ((ok and back or back:match "x*5999") == text .. n and 0 or 1) end) '
            "if n == 14 then repeat skynet.sleep(1) until left == 5986 end end"
        )
        self.wait_until(gate, "left, wrong", "0 0")
        for member in (a, b):
            if "x5999" in member.daemon.log():
                member.daemon.expect_log("x5999")

    def test_posts_and_reminders_cross_nodes(self):
        a, _ = self.cluster("a b")
        c = self.node("c", 'host("guilds", "lru") players = agent_manager.open "players"')
        c.do('for id = 1, 60 do guilds:agent_call(1, "pay", "players", id, 1) end')
        a.do('for id = 1, 60 do players:agent_call(id, "pay", "players", 61 - id, 2) end')
        self.wait_until(a, GOLD, "1=60")
        a.do('for id = 1, 60 do players:agent_call(id, "remind", 1, 10) end')
        self.stop(a)
        self.wait_until(c, GOLD, "11=60")

    def test_a_circle_on_one_node_fails_at_once(self):
        a, b = self.cluster("a b")
        b.do('x, y = id_on(players, "a"), id_on(players, "a", 2)')
        text = b.run(
            'players:agent_call(x, "use", "players", "agent_call", y, "use", "players", "agent_call", x, "gold")'
        )
        self.assertIn("a circle of calls", text)
        self.assertIn("a circle of calls", b.run('players:agent_call(x, "use", "players", "agent_call", x, "gold")'))
        for member in (a, b):
            member.daemon.expect_log("a circle of calls")

    def test_a_request_waits_for_the_first_host(self):
        gate = self.gateway()
        self.check(gate, 'attempt(players, 0.1, 1, "add", 100)', "timeout false")
        gate.do('players:agent_send(1, "add", 1)')
        answer = gate.begin('players:agent_call(1, "add", 2)')
        self.node("a", 'host("players", "freeze", { wait_timeout = 20 })')
        self.assertEqual(answer(), "3")

    def test_a_manager_of_one_node_stays_there(self):
        a = self.node("a", 'early = agent_manager.open "own"')
        a.do('own = agent_manager.new { name = "own", service = "placed_agent", durable = true }')
        self.check(a, 'early:agent_call(1, "add", 1), own:agent_call(1, "add", 1), own:where(1)', "1 2 a")

    def test_hosts_that_differ(self):
        self.node("a")
        b = self.node("b", "", agent_store=f"redis://127.0.0.1:{self.redis.port}/99")
        self.assertIn("cluster node a hosts players with another agent_store", b.run('host("players", "freeze")'))
        c = self.node("c", "", agent_store=None)
        self.assertIn("SQLite is not one", c.run('host("players", "freeze")'))
        self.assertIn("needs 'durable'", c.run('agent_manager.new { service = "placed_agent", placement = "cluster" }'))
        d = self.node("d", 'host("players", "idle")')
        d.daemon.wait_for_log(r"has \(.*policy idle, no grace\) here, but \(.*policy freeze, a grace\) on a")
        self.wait_for_owners(d, "a d")
        self.check(d, GOLD, "0=60")


class Moves(placement.TestCase):
    def test_a_rolling_restart_fails_nothing_and_keeps_logins(self):
        hosts = dict(zip("abc", self.cluster("a b c"), strict=True))
        gate, poster = self.gateway(), self.gateway("poster")
        gate.do('owner, tokens = skynet.newservice "cluster_target", {}')
        gate.do("for id = 1, 40 do tokens[id] = select(2, players:get_or_load_agent(id, { owner = owner })) end")
        gate.do("start_traffic(players, 60)")
        poster.do("start_traffic(players, 10, true)")
        gate.do(
            "casts = 0 skynet.fork(function() while not over do "
            'casts = casts + 1 players:broadcast_agent(nil, "add", 1) skynet.sleep(5) end end)'
        )
        for name in "abc":
            self.stop(hosts[name])
            gate.do("await_traffic()")
            hosts[name] = self.node(name)
            self.wait_for_owners(gate, "a b c")
            gate.do("await_traffic()")
        gate.do("over = true stop_traffic()")
        poster.do("stop_traffic()")
        self.check(gate, 'tally(40, function(id) return players:agent_call(id, "gold") - casts end)', "0=40")
        self.check(gate, "tally(10, function(id) return players:agent_freeze(id, tokens[id]) end)", "true=10")
        self.check(gate, STATES, "active=30 frozen=30")
        gate.do("skynet.kill(owner)")
        self.wait_until(gate, STATES, "frozen=60")

    def test_a_join_moves_only_the_new_share(self):
        a, _ = self.cluster("a b")
        a.do("before = players:multi_load_agent(range(60))")
        self.node("c")
        self.wait_for_owners(a, "a b c")
        self.wait_until(a, STATES, "active=60")
        stays = (
            'tally(60, function(id) return players:where(id) == "c" or select(2, players:peek(id)) == before[id] end)'
        )
        self.check(a, stays, "true=60")

    def test_a_slow_agent_delays_no_other_and_its_calls_follow(self):
        a, b = self.cluster("a b")
        b.do('x, y, z = id_on(players, "a"), id_on(players, "a", 2), id_on(players, "a", 3)')
        slow = b.begin('players:agent_call(x, "hold", "use", "players", "agent_call", y, "add", 5)')
        itself = b.begin('players:agent_call(z, "hold", "use", "players", "destroy_agent", z)')
        node.wait_for(lambda: a.daemon.log().count("holding") == 2)
        a.daemon.send_signal(signal.SIGTERM)
        self.wait_for_owners(b, "b")
        self.check(b, 'players:agent_call(y, "add", 1), attempt(players, 0.1, x, "add", 100)', "1 timeout false")
        behind = b.begin('players:agent_call(x, "add", 1)')
        a.begin(RELEASE)
        self.assertEqual((slow(), itself(), behind(), a.daemon.wait()), ("6", "true", "1", 0))

    def test_a_drain_moves_many_agents_a_few_shards_at_a_time(self):
        (a,) = self.cluster("a")
        gate = self.gateway()
        gate.do("players:multi_load_agent(range(1200)) start_traffic(players, 60) seen = {}")
        gate.do(
            "skynet.fork(function() while not over do local share = router('shares').players.a "
            "seen[share and share.shards or 0] = true skynet.sleep(1) end end)"
        )
        b = self.node("b")
        self.wait_for_owners(gate, "a b")
        self.stop(a)
        gate.do("await_traffic() stop_traffic()")
        self.wait_until(b, "tally(1200, function(id) return players:peek(id) end)", "active=1200")
        gate.do(
            "over, counts = true, {} for count in pairs(seen) do counts[#counts + 1] = count end table.sort(counts)"
        )
        counts = [int(count) for count in gate.run('table.concat(counts, " ")').split()]
        self.assertTrue(
            any(0 < count < 512 for count in counts) and any(512 < count < 1024 for count in counts), counts
        )

    def test_an_agent_moves_although_a_handler_never_ends(self):
        a, b = self.cluster("a b", 'host("players", "freeze", { stop_timeout = 0.5 })')
        b.do('x = id_on(players, "a") players:get_or_load_agent(x) players:agent_call(x, "add", 1)')
        stuck = b.begin('attempt(players, 20, x, "hold", "add", 100)')
        a.daemon.wait_for_log("holding")
        self.stop(a)
        self.assertIn("it is killed, so that it can move", a.daemon.log())
        self.assertEqual(stuck(), "interrupted nil")
        self.check(b, 'players:agent_call(x, "gold"), (players:peek(x))', "1 active")

    def test_a_move_waits_for_a_reply_that_was_put_off_but_not_for_ever(self):
        a, b = self.cluster("a b", 'host("players", "freeze", { drain_timeout = 6 })')
        soon = b.begin('attempt(players, 20, id_on(players, "a"), "later", 100)')
        never = b.begin('attempt(players, 20, id_on(players, "a", 2), "later", 100000)')
        node.wait_for(lambda: a.daemon.log().count("put off") == 2)
        self.stop(a)
        self.assertEqual((soon(), never()), ("late", "interrupted nil"))

    def test_an_agent_moves_although_it_cannot_save(self):
        (a,) = self.cluster("a")
        a.do(
            'players:get_or_load_agent "stubborn" players:agent_call("stubborn", "add", 1) skynet.fork(router, "drain")'
        )
        b = self.node("b")
        self.wait_for_owners(b, "b")
        self.check(b, 'players:agent_call("stubborn", "gold"), (players:peek "stubborn")', "1 active")
        a.daemon.wait_for_log("it will not go; it is killed")

    def test_a_login_is_frozen_if_its_owner_leaves_while_it_loads(self):
        (a,) = self.cluster("a")
        gate = self.gateway()
        gate.begin('players:get_or_load_agent("slow", { owner = skynet.self() })')
        a.daemon.wait_for_log("holding")
        self.stop(gate)
        self.wait_until(a, 'require("skynet.cluster.internal.members").members().gate', "nil")
        a.do(RELEASE)
        self.wait_until(a, '(players:peek "slow")', "frozen")

    def test_a_stopping_node_delivers_its_own_requests(self):
        (a,) = self.cluster("a")
        a.do('players:get_or_load_agent "witness"')
        a.do('skynet.on_shutdown(function() for id = 1, 60 do players:agent_call(id, "add", 1) end end)')
        a.do('skynet.on_shutdown(function() for id = 1, 60 do players:agent_send(id, "add", 2) end end, 200)')
        b = self.node("b")
        self.wait_for_owners(b, "a b")
        self.stop(a)
        self.check(b, GOLD, "3=60")
        self.check(b, 'players:peek "witness", players:agent_call("diary", "gold")', "active 1")

    def test_a_router_that_has_stopped_opens_no_link(self):
        """At the end of a shutdown no service can be launched, and a new map may come at any time."""
        self.cluster("a")
        gate = self.gateway()
        gate.do('players:agent_call(1, "gold")')
        gate.do(
            'skynet.on_shutdown(function() skynet.error "past the router" '
            'while not skynet.localname ".released" do skynet.sleep(1) end end, 950000)'
        )
        gate.daemon.send_signal(signal.SIGTERM)
        gate.daemon.wait_for_log("past the router")
        gate.do('require("skynet.manager").kill ".cluster_sender.a"')
        self.node("b")
        self.wait_for_owners(gate, "a b")
        self.check(gate, 'not skynet.localname ".cluster_sender.a"', "true")
        self.assertIn("this node is stopping", gate.run('players:agent_call(1, "gold")'))
        gate.begin(RELEASE)
        self.assertEqual(gate.daemon.wait(), 0)

    def test_requests_outlast_the_last_host(self):
        (a,) = self.cluster("a")
        gate = self.gateway()
        gate.do("start_traffic(players, 20) await_traffic()")
        self.stop(a)
        self.node("a")
        gate.do("await_traffic() stop_traffic()")

    def test_all_nodes_stop_at_once(self):
        hosts = self.cluster("a b c")
        hosts[0].do('players:get_or_load_agent "witness" players:multi_load_agent(range(60))')
        for host in hosts:
            host.begin("start_traffic(players, 20)")
        for host in hosts:
            host.daemon.send_signal(signal.SIGTERM)
        self.assertEqual([host.daemon.wait() for host in hosts], [0, 0, 0])

    def test_drain_and_resume(self):
        (a,) = self.cluster("a")
        a.do("players:multi_load_agent(range(60)) start_traffic(players, 60)")
        self.check(a, 'router "drain"', "players: no other node hosts it")
        b = self.node("b")
        self.wait_for_owners(a, "b")
        self.check(a, 'router "drain", agent_manager.open("players", "a"):stats().live', "nil 0")
        a.do('router "resume"')
        self.wait_for_owners(b, "a b")
        for _ in range(5):  # shards turn back while their agents are on the way
            a.do(
                'skynet.fork(router, "drain") skynet.sleep(math.random(3)) router "resume" skynet.sleep(math.random(3))'
            )
        a.do("await_traffic() stop_traffic()")
        self.wait_until(b, STATES, "active=60")
