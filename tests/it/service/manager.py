"""A strict stand-in for systemd and launchd, which runs the real gateway from the file that it is given.

`manager.py serve <socket>` is the manager, and lives until its stdin ends. `manager.py <socket>
systemctl|launchctl <args>` is its client. Whatever a real one would not take is an error here.
"""

import json
import os
import plistlib
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path


class Refusal(Exception):
    """An exit status and a message."""


class Job:
    def __init__(self, argv, env):
        self.argv, self.env, self.process = argv, env, None

    def pid(self):
        return self.process.pid if self.process and self.process.poll() is None else 0

    def start(self):
        if not self.pid():
            env = {"HOME": str(Path.home()), **self.env}
            self.process = subprocess.Popen(self.argv, env=env, cwd="/", stdin=subprocess.DEVNULL)

    def stop(self):
        if self.pid():
            self.process.terminate()
            self.process.wait()


def words(line):
    """Quoted words by systemd's rules. A lone % would be a specifier."""
    word = r'"((?:[^"\\%]|\\["\\]|%%)*)"'
    if not re.fullmatch(f"{word}( {word})*", line):
        raise Refusal(1, f"bad unit file setting: {line}")
    return [re.sub(r'\\(.)|%(%)', r"\1\2", it) for it in re.findall(word, line)]


def read_unit(file):
    settings = [line.split("=", 1) for line in file.read_text().splitlines() if re.match(r"\w+=", line)]
    env = dict(words(value)[0].split("=", 1) for key, value in settings if key == "Environment")
    command = dict(settings)["ExecStart"]
    if not command.startswith(":"):
        raise Refusal(1, "a $ in the command would be expanded")
    return words(command[1:]), env


jobs = {}
ending = set()


def systemctl(*args):
    units = Path.home() / ".config/systemd/user"
    match args:
        case ("--user", "daemon-reload"):
            for file in units.glob("*.service"):
                job = jobs.setdefault(file.name, Job(None, None))
                job.argv, job.env = read_unit(file)
            for name in [name for name, job in jobs.items() if not (units / name).exists() and not job.pid()]:
                del jobs[name]
        case ("--user", "show", "--property=MainPID", "--value", unit):
            return f"{jobs[unit].pid() if unit in jobs else 0}\n"
        case ("--user", *_, unit) if unit not in jobs or not (units / unit).exists():
            raise Refusal(5, f"Unit {unit} not found.")
        case ("--user", "enable", unit):
            link = units / "default.target.wants" / unit
            link.parent.mkdir(exist_ok=True)
            link.is_symlink() or link.symlink_to(units / unit)
        case ("--user", "disable", "--now", unit):
            (units / "default.target.wants" / unit).unlink(missing_ok=True)
            jobs[unit].stop()
        case ("--user", "start" | "stop" | "restart" as verb, unit):
            verb == "start" or jobs[unit].stop()
            verb == "stop" or jobs[unit].start()
        case _:
            raise Refusal(1, f"Unknown command {args}")


def launchctl(*args):
    domain = f"gui/{os.getuid()}"
    match args:
        case ("enable", target) if target.startswith(f"{domain}/"):
            pass
        case ("bootstrap", given, file) if given == domain:
            plist = plistlib.loads(Path(file).read_bytes())
            target = f"{domain}/{plist['Label']}"
            if target in jobs or Path(file).stem != plist["Label"] or os.stat(file).st_mode & 0o022:
                raise Refusal(5, "Bootstrap failed: 5: Input/output error")
            jobs[target] = Job(plist["ProgramArguments"], plist["EnvironmentVariables"])
            plist["RunAtLoad"] and jobs[target].start()
        case ("print" | "kickstart" | "bootout", target) if target not in jobs:
            raise Refusal(113, "Could not find service in domain")
        case ("print", target):
            pid = jobs[target].pid()
            # A job that was booted out is still there at first.
            if target in ending:
                ending.remove(target)
                jobs.pop(target).stop()
            return f"{target} = {{\n" + (f"\tpid = {pid}\n" if pid else "") + "}\n"
        case ("kickstart", target):
            jobs[target].start()
        case ("bootout", target):
            ending.add(target)
        case _:
            raise Refusal(64, f"Unrecognized subcommand {args}")


def serve(listener):
    while True:
        with listener.accept()[0] as client:
            program, *args = json.loads(client.makefile().readline())
            try:
                answer = 0, {"systemctl": systemctl, "launchctl": launchctl}[program](*args) or ""
            except Refusal as refusal:
                answer = refusal.args
            client.sendall(json.dumps(answer).encode())


line = socket.socket(socket.AF_UNIX)
if sys.argv[1] == "serve":
    line.bind(sys.argv[2])
    line.listen()
    threading.Thread(target=serve, args=[line], daemon=True).start()
    print("listening", flush=True)
    sys.stdin.read()
    for job in jobs.values():
        job.stop()
else:
    if line.connect_ex(sys.argv[1]):
        sys.exit("Failed to connect to bus: No medium found")
    line.sendall(json.dumps(sys.argv[2:]).encode() + b"\n")
    status, text = json.load(line.makefile())
    print(text, end="", file=sys.stderr if status else sys.stdout)
    sys.exit(status)
