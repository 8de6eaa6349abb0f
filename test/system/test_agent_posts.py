"""Posts and reminders across restarts and nodes, and what the console and the metrics show of them."""

import re

from support import console, node, observer

NEW = """
    function new(policy)
        return require("agent_manager").new {
            name = "m", service = "posting_agent", args = { "m" }, durable = true, policy = policy, drain_timeout = 20 }
    end
"""


class Posts(observer.TestCase, console.TestCase):
    def start(self, policy="idle", **settings):
        super().start(**settings)
        self.node.do(f'{NEW} m = new "{policy}"')

    def restart(self):
        self.start(agent_store=f"sqlite:{self.node.daemon.folder}/agents.db")

    def open_console(self):
        self.node.do('skynet.newservice("debug_console", 0)')
        self.port = int(self.node.daemon.wait_for_log(r"Start debug console at 127\.0\.0\.1:(\d+)")[1])
        return self.open()

    def got(self, agent):
        return self.node.run(f'table.concat(m:agent_call({agent}, "got"), " ")')

    def wait_for_loads(self, count):
        self.observer.wait_for('agent_loads_total{manager="m"}', count)

    def test_the_next_start_delivers_what_a_crash_left(self):
        self.start("batch")
        self.node.do("""
            for id = 1, 250 do m:post(id, "receive", id) end
            m:get_or_load_agent(0)
            m:agent_call(0, "remind", "r", skynet.time() + 0.5, "receive", "rang")
            m:destroy_agent(0)
        """)
        self.node.kill()
        self.restart()
        self.wait_for_loads(251)
        node.wait_for(lambda: [self.got(agent) for agent in (0, 1, 250)] == ["rang", "1", "250"])

    def test_a_shutdown_does_not_wait_for_an_endless_chain_which_goes_on_after_it(self):
        # A shutdown that waited for the chain would run into this deadline, and end with status 1.
        self.start(shutdown_timeout=10)
        self.node.do('m:post(1, "pass", -1, 1)')
        node.wait_for(lambda: "-5" in self.got(1))
        self.assertEqual(self.node.daemon.stop(), 0)
        self.restart()
        self.wait_for_loads(1)
        before = len(self.got(1))
        node.wait_for(lambda: len(self.got(1)) > before)
        counts = self.got(1).split()
        self.assertEqual(counts, [str(-1 - i) for i in range(len(counts))])

    def test_another_node_posts_and_erases(self):
        self.start()
        caller = self.member().aim(self.node.serve().port)
        caller.do('m = require("agent_manager").open("m", "far")')
        self.assertEqual(caller.run('m:post(1, "receive", "hello")'), "true")
        node.wait_for(lambda: self.got(1) == "hello")
        self.assertIn("at most 255 bytes", caller.run('m:post(("x"):rep(256), "receive")'))
        self.assertEqual(caller.run("m:erase(1)"), "true")
        self.assertEqual(self.got(1), "")

    def test_the_console_shows_an_agent_without_loading_it(self):
        self.start("batch")
        self.node.do(r"""
            m:get_or_load_agent "ann"
            m:agent_call("ann", "receive", { "\27[2J\n<CMD OK>", "\u{9b}金", "\255", n = 1.5, ["a b"] = true })
            m:agent_call("ann", "remind", "a\tb", 4102444800.25, "receive", 1)
            m:destroy_agent "ann"
            m:post("ann", "receive", nil, '"')
            for i = 1, 101 do m:post("bob", "receive", i) end
        """)
        client = self.open_console()
        self.assertEqual(
            [line.split("\t") for line in self.ok(client, "stored m ann").split("\n")],
            [
                ["version", "1"],
                ["field", '"got"', r'{{"\x1b[2J\x0a<CMD OK>", "\xc2\x9b金", "\xff", ["a b"] = true, n = 1.5}}'],
                ["reminder", r'"a\x09b"', "2100-01-01T00:00:00.250Z", '"receive", 1'],
                ["post", r'"receive", nil, "\""'],
            ],
        )
        self.assertRegex(self.ok(client, "stored m bob"), r"(?s)^no state is stored\n.*, 100\n\.\.\. and more$")
        self.assertEqual(self.node.run("m:stats().loads"), "1")

    def test_failed_posts_are_counted_listed_and_retried(self):
        self.start()
        self.node.daemon.expect_log("not mended")
        self.node.do('for _, id in ipairs { 1, 2, 3, "a b" } do m:post(id, "receive_if_mended", "x") end')
        client = self.open_console()
        node.wait_for(lambda: len(self.ok(client, "failed").split("\n")) == 4)
        self.observer.wait_for('agent_posts{manager="m",state="failed"}', 4)
        key = re.fullmatch(
            r'm\t2\t(\w{32})\t"receive_if_mended", "x"\t".*not mended.*"', self.ok(client, "failed m 2")
        )[1]
        self.assertEqual(self.ok(client, "failed other"), "")
        self.assertIn("no such post", self.error(client, f"retry m 1 {key}"))
        self.ok(client, "setenv mended yes")
        for line, count in (f"retry m 2 {key}", 1), ("retry m 1", 1), ("retry m", 2):
            self.assertEqual(self.ok(client, line), f"retried {count}")
        node.wait_for(lambda: [self.got(agent) for agent in (1, 2, 3, '"a b"')] == ["x"] * 4)
        self.assertEqual(self.ok(client, "failed"), "")

    def test_the_console_takes_an_id_as_it_shows_it(self):
        self.start()
        self.node.daemon.expect_log("not mended")
        self.node.do(r"""
            for _, id in ipairs { "Ann  Lee", "金", "", 'a\n"\\' } do m:post(id, "receive_if_mended", "x") end
        """)
        client = self.open_console()
        node.wait_for(lambda: len(self.ok(client, "failed").split("\n")) == 4)
        self.ok(client, "setenv mended yes")
        for line in self.ok(client, "failed").split("\n"):
            _, name, key, *_ = line.split("\t")
            self.assertEqual(self.ok(client, f"failed m {name}"), line)
            self.assertEqual(self.ok(client, f"stored m {name}"), "no state is stored")
            self.assertEqual(self.ok(client, f"retry m {name} {key}"), "retried 1")
            node.wait_for(lambda name=name: '{"x"}' in self.ok(client, f"stored m {name}"))
            self.assertIn("active", self.ok(client, f"agents m {name}"))
        self.assertIn("closing quote", self.error(client, 'stored m "Ann Lee'))

    def test_the_console_shows_only_the_command_of_a_large_post(self):
        self.start("batch")
        self.node.daemon.expect_log("not mended")
        self.node.do("""
            m:get_or_load_agent(1)
            m:agent_call(1, "remind", "r", 4102444800, "receive", ("x"):rep(1e6))
            m:post(1, "receive_if_mended", ("x"):rep(1e6))
            m:post(2, "receive", ("x"):rep(1e6))
        """)
        client, rest = self.open_console(), r", \.\.\. \(10000\d\d bytes\)"
        self.assertRegex(self.ok(client, "stored m 1"), rf'\nreminder\t"r"\t\S+\t"receive"{rest}')
        self.assertRegex(self.ok(client, "stored m 2"), rf'\npost\t"receive"{rest}$')
        listed = node.wait_for(lambda: self.ok(client, "failed"))
        self.assertRegex(listed, rf'^m\t1\t\w{{32}}\t"receive_if_mended"{rest}\t".*not mended.*"$')
        self.ok(client, "setenv mended yes")
        self.assertEqual(self.ok(client, "retry m"), "retried 1")
        node.wait_for(lambda: self.node.run('#table.concat(m:agent_call(1, "got"))') == "1000000")

    def test_the_metrics_count_commits_and_their_delay(self):
        self.start()
        self.node.do('for i = 1, 10 do m:agent_call(1, "receive", i) end')
        self.observer.wait_for("agent_store_commits_total", 10)
        metrics = self.observer.metrics()
        buckets = [count for series, count in metrics.items() if series.startswith("agent_store_commit_seconds_bucket")]
        self.assertEqual(buckets, sorted(buckets))
        self.assertEqual(metrics['agent_store_commit_seconds_bucket{le="+Inf"}'], 10)
        self.assertEqual(metrics["agent_store_commit_seconds_count"], 10)
        self.assertIn('agent_store_commit_seconds_bucket{le="0.0025"}', metrics)
        self.assertGreater(metrics["agent_store_commit_seconds_sum"], 0)
        self.assertEqual(metrics["agent_store_up"], 1)
        self.assertEqual([series for series in metrics if series.startswith("app_")], [])
