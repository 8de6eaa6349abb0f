"""A channel whose server's host vanishes, in network namespaces joined by one cable."""

import unittest

from support import cluster
from support.namespaces import CAN_ISOLATE, ip

# Accepts, and never reads much.
SERVE = """
    local socket = require "skynet.socket"
    socket.start(socket.listen("192.0.2.2", 7000), function(id) socket.start(id) end)
"""
OPEN = """
    local socketchannel = require "skynet.socketchannel"
    channels = {}
    for _, name in ipairs { "idle", "waiting", "writing", "unread" } do
        channels[name] = socketchannel.channel { host = "192.0.2.2", port = 7000, dead_peer_timeout = 200 }
        channels[name]:connect(true)
    end
    function ask(name, data)
        local _, err = pcall(channels[name].request, channels[name], data, function(sock) return true, sock:read(1) end)
        return err.code, err.cause
    end
"""


@unittest.skipUnless(CAN_ISOLATE, "needs root, for network namespaces")
class VanishedHost(cluster.TestCase):
    def setUp(self):
        super().setUp()
        self.client, self.server = (self.member(isolated=True) for _ in range(2))
        self.client.do("true")  # by now each is in its namespace
        self.server.do("true")
        ip(self.client, f"link add cable type veth peer name cable netns {self.server.daemon.pid}")
        for number, member in enumerate((self.client, self.server), 1):
            ip(member, f"address add 192.0.2.{number}/24 dev cable", "link set cable up")
        self.server.do(SERVE)
        self.client.do(OPEN)

    def test_it_is_noticed_whatever_the_channel_is_doing(self):
        waiting = self.client.begin('ask("waiting", "hello")')
        self.client.do("true")
        ip(self.server, "address del 192.0.2.2/24 dev cable")
        writing = self.client.begin('ask("writing", "hello")')
        self.assertRegex(waiting(), "^lost .*the host has stopped answering")
        self.assertRegex(writing(), "^lost .*the host has stopped answering")
        self.client.do("while not channels.idle.__sock.ended do skynet.sleep(1) end")
        self.assertRegex(self.client.run('ask("idle", "hello")'), "^connect ")

    def test_a_later_limit_replaces_the_first(self):
        self.client.do('require("skynet.socketdriver").watch_host(channels.writing.__sock[1], 600)')
        ip(self.server, "address del 192.0.2.2/24 dev cable")
        self.client.do('skynet.fork(ask, "writing", "hello")')
        self.assertRegex(self.client.run('ask("waiting", "hello")'), "^lost ")
        self.client.do("skynet.sleep(100)")  # two more sweeps
        self.assertEqual(self.client.run("channels.writing.__sock.ended"), "false")

    def test_a_server_that_does_not_read_is_spared(self):
        self.client.daemon.expect_log("bytes need to send out")
        self.client.do('channels.unread:request(("x"):rep(16 << 20)) skynet.sleep(500)')
        self.assertEqual(self.client.run("channels.unread.__sock.ended, channels.idle.__sock.ended"), "false false")
