"""Runs the Redis drivers' cases, and examples/redis, against real servers."""

import signal

from support import servers

PASSWORD = ("--requirepass", "secret")


class Driver(servers.TestCase):
    def test_one_server(self, tls=False):
        # By default Redis confirms writes that it holds back during a sync, and a kill loses those.
        server = servers.Redis(
            "--appendfsync", "always", *PASSWORD, "--user", "ann", "on", ">hers", "~*", "+@all", tls=tls
        )
        self.run_lua("drivers/redis_test.lua", {"redis": self.start_server(server)})

    def test_one_server_with_tls(self):
        self.test_one_server(tls="mutual")

    def test_cluster_with_tls(self):
        self.test_cluster(tls=True)

    def test_cluster(self, tls=False):
        replication = ("--masterauth", "secret", "--repl-diskless-sync-delay", 0)
        nodes = {
            name: self.start_server(servers.RedisNode("--appendfsync", "always", *PASSWORD, *replication, tls=tls))
            for name in ("a", "b", "c", "spare")
        }
        self.run_lua("drivers/redis_cluster_test.lua", nodes, {"bus_port": nodes["a"].bus_port})


class Example(servers.TestCase):
    def setUp(self):
        self.redis = self.start_server(servers.Redis())

    def start_example(self):
        env = {"EXAMPLE_PORT": "0", "EXAMPLE_REDIS_PORT": str(self.redis.port)}
        daemon = self.start_example_node("redis/config", env=env)
        return daemon, self.connect(int(daemon.wait_for_log(r"Listen on 127\.0\.0\.1:(\d+)")[1]))

    def test_players_outlast_the_node(self):
        daemon, client = self.start_example()
        self.assertEqual([client.ask("ann 5"), client.ask("ann 2\r")], ["ann has 5 gold", "ann has 7 gold"])
        self.assertIn("send a name", client.ask("ann"))
        self.assertEqual(daemon.stop(), 0)
        _, client = self.start_example()
        self.assertEqual([client.ask("ann 0"), client.ask("bob 1")], ["ann has 7 gold", "bob has 1 gold"])

    def test_an_outage_loses_nothing(self):
        daemon, client = self.start_example()
        # Redis listens before it has read its file, and meanwhile refuses each command. That save is tried again too.
        daemon.expect_log("Connection refused|LOADING Redis is loading")
        client.ask("ann 5")
        self.redis.kill()
        self.assertEqual([client.ask("bob 1"), client.ask("ann 1")], ["try again later", "ann has 6 gold"])
        daemon.send_signal(signal.SIGTERM)
        daemon.wait_for_log("ann.*Connection refused")
        self.redis.start()
        self.assertEqual(daemon.wait(), 0)
        _, client = self.start_example()
        self.assertEqual(client.ask("ann 0"), "ann has 6 gold")
