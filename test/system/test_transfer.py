"""skynet --export and --import, on SQLite."""

import json
import os
import signal
import subprocess

from support import node, programs, transfer
from support.tree import ROOT

HEADER = b'{"kind":"skynet export","format":1}\n'


def agents(first, last):
    line = '{"kind":"agent","manager":"m","id":"%05d","state":{"gold":1},"schema":1,"version":1,"writer":1,"clock":0}\n'
    return "".join(line % i for i in range(first, last + 1)).encode()


def end(agent, post=0):
    return b'{"kind":"end","agent":%d,"reminder":0,"post":%d,"failed":0}\n' % (agent, post)


class Transfer(transfer.Stores, node.TestCase):
    def sample(self):
        url = self.sqlite("sample.db")
        self.on_store(url, transfer.SAMPLE)
        return url

    def start_tool(self, option, url, **streams):
        process = self.enterContext(subprocess.Popen(self.command(option, url), stderr=subprocess.PIPE, **streams))
        self.addCleanup(process.kill)
        return process

    def assert_unfinished(self, url):
        main = 'require("agent_manager").new { name = "m", service = "main", durable = true }'
        game = self.start_node({"agent_store": url}, programs.main(f"print(pcall(function() {main} end))"))
        game.wait_for_log("false.*an import into this store has not finished")
        game.stop()
        self.assert_fails(self.run_tool("--export", url), "has not finished")

    def test_nothing_is_lost(self):
        url = self.sample()
        data, want = self.export(url), self.contents(url)
        lines = [json.loads(line, parse_constant=self.fail) for line in data.splitlines()]
        state = next(line["state"] for line in lines if line.get("id") == "ann" and "state" in line)
        self.assertEqual((state["gold"], state["bag"]["$int:1001"], state["deleted"]), (5, 2, None))
        self.assertEqual(lines[-1], {"kind": "end", "agent": 2, "reminder": 1, "post": 1, "failed": 1})

        def as_double(text):  # as jq reads and writes a number
            return int(float(text)) if float(text).is_integer() else float(text)

        rewritten = [json.loads(line, parse_int=as_double, parse_float=as_double) for line in data.splitlines()]
        forms = {
            "plain": data,
            "windows": b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n",
            "rewritten": "\n".join(map(json.dumps, rewritten)).encode(),
        }
        for name, form in forms.items():
            with self.subTest(name):
                self.import_(self.sqlite(name), form)
                self.assertEqual(self.contents(self.sqlite(name)), want)

    def test_an_erased_agent_leaves_no_trace(self):
        agent = """local agent = require "agent_manager.agent"
            local state = agent.state { gold = 0 }
            local function add() state.gold = 1; agent.remind("later", 4e9, "add") end
            agent.start { commands = { add = add } }"""
        main = """local m = require("agent_manager").new { name = "m", service = "a", policy = "lru", durable = true }
            m:agent_call("erased", "add")
            m:agent_call("kept", "add")
            assert(m:erase "erased" and m:erase "erased, and never seen")
            print("ids", table.unpack(m:ids()))
            skynet.shutdown()"""
        url = self.sqlite("game.db")
        game = self.start_node({"agent_store": url}, programs.main(main) | {"a.lua": agent})
        game.wait_for_log("ids\tkept\n")
        self.assertEqual(game.wait(), 0)
        data = self.export(url)
        self.assertEqual([json.loads(line).get("id") for line in data.splitlines()], [None, "kept", "kept", None])
        self.import_(self.sqlite("copy.db"), data)

    def test_the_example_in_the_manual(self):
        data = (ROOT / "docs/stores.md").read_bytes().split(b"```json\n")[1].split(b"```")[0]
        self.import_(self.sqlite("a.db"), data)
        self.assertCountEqual(self.export(self.sqlite("a.db")).splitlines(), data.splitlines())

    def test_the_project_is_not_started(self):
        (self.folder / "noisy.lua").write_text('print "from preload"')
        settings = {"start": "missing", "bootstrap": "missing", "logservice": "missing", "preload": "noisy.lua"}
        settings |= {"daemon": "pid", "logger": "log", "log_format": "json", "observer": "127.0.0.1:0"}
        settings |= {"harbor": 1, "master": "127.0.0.1:1", "address": "127.0.0.1:1", "standalone": "127.0.0.1:1"}
        url = self.sample()
        done = self.run_tool("--export", url, settings)
        self.assertEqual((done.returncode, done.stdout), (0, self.export(url)))
        self.assertIn(b"exported 2 agents, 1 reminders, 1 waiting posts and 1 failed posts", done.stderr)
        self.assertNotRegex(done.stderr, b"observer|LAUNCH|KILL")
        self.assertFalse({"pid", "log"} & set(os.listdir(self.folder)))

    def test_an_export_is_one_moment(self):
        url, data = self.sqlite("a.db"), HEADER + agents(1, 6000) + end(6000)
        self.import_(url, data)
        export = self.start_tool("--export", url, stdout=subprocess.PIPE)
        first = export.stdout.readline()
        self.on_store(url, "db:clear()")
        self.assertEqual((first + export.stdout.read(), export.wait()), (data, 0))

    def test_an_export_that_cannot_be_written_fails(self):
        url = self.sample()
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            self.assert_fails(self.run_tool("--export", url, stdout=pipe), "Broken pipe")
        with open("/dev/full", "wb") as full:
            self.assert_fails(self.run_tool("--export", url, stdout=full), "No space left")

    def test_a_missing_store_or_bad_url_fails(self):
        self.assert_fails(self.run_tool("--export", self.sqlite("none.db")), "No such file")
        self.assertFalse((self.folder / "none.db").exists())
        self.assert_fails(self.run_tool("--export", "postgres://host/game"), "bad agent_store")

    def test_an_import_does_not_mix_with_data(self):
        url = self.sample()
        before = self.contents(url)
        self.assert_fails(self.run_tool("--import", url, input=HEADER + agents(1, 1) + end(1)), "not empty")
        self.assertEqual(self.contents(url), before)

    def test_a_file_that_is_no_export_touches_nothing(self):
        for data, cause in {
            b"": "line 1: the input is empty",
            agents(1, 1): "line 1: an export begins with",
            HEADER.replace(b"1", b"2"): "line 1: the file has format 2, which is newer",
            HEADER.decode().encode("utf-16"): "line 1: the file is in UTF-16",
        }.items():
            self.assert_fails(self.run_tool("--import", self.sqlite("a.db"), input=data), cause)
        self.assertFalse((self.folder / "a.db").exists())

    def test_a_bad_file_is_refused_with_its_line(self):
        url, one = self.sqlite("a.db"), agents(1, 1)
        post = b'{"kind":"post","manager":"m","id":"a","key":"%s","body":[]}\n' % (b"0" * 32)
        for data, cause in {
            one: "line 3: the file is cut short",
            one[:-20]: "line 2: the line is cut short",
            one + end(2): 'line 3: the end line counts 2 of the kind "agent"',
            one + end(1) + one: "line 4: there is more after the end line",
            one.replace(b'"00001"', b"1"): 'line 2: "id" must be a string',
            one.replace(b"00001", b"x" * 256): 'line 2: "id" has 256 bytes',
            one.replace(b'"clock"', b'"extra":1,"clock"'): 'line 2: "extra" does not belong',
            post + post + end(0, 2): "line 3: an earlier line has the same post",
            agents(1, 1000) + one + end(1001): "line 1002: an earlier line has the same agent",
            post + agents(1, 1000) + post + end(1000, 2): "the file repeats an item",
        }.items():
            self.assert_fails(self.run_tool("--import", url, input=HEADER + data), cause)
        self.assert_unfinished(url)

    def test_an_interrupted_import_is_refused_and_can_be_run_again(self):
        for number, status in {signal.SIGKILL: -signal.SIGKILL, signal.SIGINT: 1}.items():
            url = self.sqlite(number.name)
            process = self.start_tool("--import", url, stdin=subprocess.PIPE)
            process.stdin.write(HEADER + agents(1, 4000))  # more than a batch and the pipe hold
            process.stdin.flush()
            process.send_signal(number)
            self.assertEqual(process.wait(), status)
            self.assert_unfinished(url)
            data = HEADER + agents(9000, 9001) + end(2)
            self.import_(url, data)
            self.assertEqual(self.export(url), data)
