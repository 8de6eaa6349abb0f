"""A C module that uses malloc_hook.h."""

import unittest

from support import node
from support.tree import SANITIZE

MAIN = """
local skynet = require "skynet"
skynet.start(function()
    local module, memory = require "malloc_hook_user", require "skynet.memory"
    local own, total, blocks = module.held(1000000)
    local listed = module.info()[skynet.self()] == memory.current() -- before the logger has messages of ours to free
    skynet.error("held", own, total >= own, blocks > 1 and blocks < total)
    skynet.error("controls", module.controls())
    skynet.error("listed", listed)
end)
"""


@unittest.skipIf(SANITIZE, "a sanitizer's allocator keeps no figures")
class MallocHook(node.TestCase):
    def test_figures_and_controls(self):
        daemon = self.start_node({}, {"main.lua": MAIN})
        daemon.wait_for_log("held 1000000 true true$")
        daemon.wait_for_log("controls (8|16) true true 1234 true false$")
        daemon.wait_for_log("listed true$")
