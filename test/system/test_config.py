"""The command line, and configs good and bad."""

import os
import re
import resource

from support.node import TestCase
from support.programs import main, service
from support.tree import TREE

SMALLEST = 'luaservice = "./?.lua"\n'


class ConfigTest(TestCase):
    def environment(self, keys, files, **options):
        """What a service reads for each key."""
        prints = "".join(f'print("{key} is " .. tostring(skynet.getenv "{key}"))\n' for key in keys)
        node = self.start_node(files=main(prints + "skynet.shutdown()") | files, **options)
        self.assertEqual(node.wait(), 0)
        return dict(re.findall(r"^(\w+) is (.*)$", node.log(), re.MULTILINE))

    def assert_environment(self, expected, files, **options):
        self.assertEqual(self.environment(expected, files, **options), expected)

    def outcome(self, config, *args, files=None):
        node = self.start_node(files={"config": config} | (files or {}), args=args or ("config",))
        return node.wait(), node.log()

    def test_defaults_are_visible_and_the_runtime_is_searched_last(self):
        expected = {
            "start": "main",
            "bootstrap": "snlua bootstrap",
            "logservice": "logger",
            "harbor": "0",
            "profile": "true",
            "thread": "1",
            "logger": "nil",
            "include": "nil",
            "luaservice": f"./?.lua;{TREE}/service/?.lua",
            "cpath": f"./cservice/?.so;{TREE}/cservice/?.so",
            "lua_cpath": f"./luaclib/?.so;{TREE}/luaclib/?.so",
            "lualoader": f"{TREE}/lualib/loader.lua",
        }
        one_core = {min(os.sched_getaffinity(0))}
        self.assert_environment(expected, {"config": SMALLEST}, preexec_fn=lambda: os.sched_setaffinity(0, one_core))

    def test_values_become_strings(self):
        config = SMALLEST + (
            'on = true off = false count = 7 ratio = 0.5 thread = "3" weight = { -1, 0, 2 } logger = false\n'
            'local hidden = { "a" } shout = hidden[1]:upper() debug = debug or "unset"'
        )
        expected = {"on": "true", "off": "false", "count": "7", "ratio": "0.5", "thread": "3", "weight": "-1,0,2"}
        expected |= {"logger": "nil", "hidden": "nil", "shout": "A", "debug": "unset"}
        self.assert_environment(expected, {"config": config})

    def test_includes_start_from_the_including_file(self):
        files = {
            "etc/node": 'include "parts/first" include "last" thread = $CORES',
            "etc/parts/first": SMALLEST + 'include "second" trail = trail .. "1"',
            "etc/parts/second": 'trail = "$PLACE/2"',
            "etc/last": 'trail = trail .. "3 costs $"',
        }
        options = {"args": ("etc/node", "--label", "x"), "env": {"CORES": "3", "PLACE": "50%"}}
        self.assert_environment({"trail": "50%/213 costs $", "thread": "3"}, files, **options)

    def test_a_file_saved_on_windows_reads_the_same(self):
        config = b'\xef\xbb\xbfluaservice = "./?.lua"\r\n-- \xc5\xe4\xd6\xc3\r\ninclude "more"\r\n'
        files = {"config": config, "more": b"\xef\xbb\xbfsize = #[[a\r\nb]]\r\n"}
        self.assert_environment({"size": "3"}, files)

    def test_a_bad_config_gets_one_line(self):
        cases = [
            ("\n\nthread = = 2", "config:3: unexpected symbol"),
            ("\nroot = missing .. 1", "config:2: attempt to concatenate a nil value (global 'missing')"),
            ('\nroot = "$SKYNET_UNSET"', "config:2: the environment variable SKYNET_UNSET is not set"),
            ('\ninclude "absent"', "config:2: cannot read absent: No such file"),
            ('include "."', "cannot read .: Is a directory"),
            ('include "config"', "does config include itself?"),
            ("thread = 2".encode("utf-16"), "config has zero bytes: it is UTF-16"),
            ("thread = 0", "config: thread must be a whole number from 1 to 1024, not 0"),
            ('thread = "ma\\nny"', 'thread must be a whole number from 1 to 1024, not "ma\\nny"'),
            ("harbor = 256", "harbor must be a whole number from 0 to 255, not 256"),
            ('weight = "1, x"', 'weight must be a whole number from -1 to 31, not "x"'),
            ("weight = { 1, 1.5 }", "weight must be a whole number from -1 to 31, not 1.5"),
            ("weight = {}", "weight must be a number or a list of numbers"),
            ('profile = "yes"', 'profile must be true or false, not "yes"'),
            ("shutdown_timeout = -1", "shutdown_timeout must be a number of seconds"),
            ("socket_linger = 0/0", "socket_linger must be a number of seconds"),
            ('socket_send_limit = "8MB"', "socket_send_limit must be a whole number"),
            ("daemon = true", "daemon must be a string, not true"),
            ('start = ""', "start must be the name of a service"),
            ("servers = {}", "servers must be a string, a number or a boolean (or be declared local), not a table"),
            ('secret = "a\\0b"', "secret must not contain a zero byte"),
        ]
        for config, message in cases:
            with self.subTest(config):
                status, output = self.outcome(config)
                self.assertEqual((status, output.count("\n")), (1, 1), output)
                self.assertIn(message, output)

    def test_options(self):
        self.assertEqual(self.outcome("", "--version"), (0, "skynet 0.2.0\n"))
        self.assertEqual(self.outcome("", "absent"), (1, "skynet: cannot read absent: No such file or directory\n"))
        self.assertEqual(self.outcome("", "--bogus"), (1, "skynet: unknown option --bogus (try --help)\n"))
        self.assertEqual(self.outcome("", "--check"), (1, "skynet: --check takes one config file\n"))
        status, output = self.outcome("", "--help")
        self.assertEqual(status, 0)
        self.assertIn("--check CONFIG", output)

    def test_check_starts_nothing(self):
        files = main('print "ran"')
        settings = {"logger": "game.log", "daemon": "pid", "start": "main 1", "agent_store": "mongodb://127.0.0.1/game"}
        node = self.start_node(settings, files, args=("--check", "config"))
        self.assertEqual((node.wait(), node.log()), (0, "config: ok\n"))
        self.assertEqual(sorted(os.listdir(node.folder)), ["config", "main.lua", "output"])

    def test_check_names_what_is_missing(self):
        cases = [
            ('start = "absent"', 'start: cannot find "absent" in luaservice'),
            ('logger = "absent/game.log"', "logger: cannot write absent/game.log: No such file"),
            ('logger = "."', "logger: cannot write .: Is a directory"),
            ('preload = "absent.lua"', "preload: cannot read absent.lua"),
            ('lualoader = "absent.lua"', "lualoader: cannot read absent.lua"),
            ('daemon = "absent/pid"', "daemon: cannot write absent/pid"),
            ('logservice = "absent"', 'logservice: cannot find "absent" in cpath'),
            ('logservice = "snlua" logger = "absent"', 'logger: cannot find "absent" in luaservice'),
            ('bootstrap = "snlua absent"', 'bootstrap: cannot find "absent" in luaservice'),
            ('agent_store = "mysql://game@host"', "agent_store: it must name one database"),
        ]
        for setting, message in cases:
            with self.subTest(setting):
                status, output = self.outcome(SMALLEST + setting, "--check", "config", files={"main.lua": service("")})
                self.assertEqual((status, output.count("\n")), (1, 1), output)
                self.assertIn(message, output)

    def test_a_child_process_inherits_only_the_standard_streams(self):
        body = 'os.execute "grep ^Sig[BI] /proc/self/status; echo open: $(ls /proc/self/fd)" skynet.shutdown()'
        node = self.start_node({"logger": "game.log"}, main(body))
        self.assertEqual(node.wait(), 0)
        self.assertIn("open: 0 1 2 3\n", node.log())  # 3 is the folder that ls reads
        for mask in re.findall(r"^Sig\w+:\s+(\w+)", node.log(), re.MULTILINE):
            self.assertEqual(int(mask, 16) & 0x5002, 0, "SIGINT, SIGPIPE or SIGTERM is blocked or ignored")

    def test_the_descriptor_limit_is_raised(self):
        limit = resource.RLIMIT_NOFILE
        node = self.start_node({}, main('print "up"'), preexec_fn=lambda: resource.setrlimit(limit, (100, 500)))
        node.wait_for_log("^up")
        self.assertEqual(resource.prlimit(node.pid, limit), (500, 500))
