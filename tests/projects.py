"""A real git repository to test in."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[1]
PERFGATE = [sys.executable, "-m", "perfgate"]


class Project:
    def __init__(self, path, *init_options):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        if not (path / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main", *init_options)

    def git(self, *arguments):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Text is dedented, bytes are kept as they are, and None deletes."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())

    def replace(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def commit(self, files=None, message="change"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, env=None, **options):
        """Runs the perfgate command."""
        command = [*PERFGATE, *map(str, arguments)]
        options = {"cwd": self.path, "timeout": 240, **options}
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)

    def compare(self, *arguments, env=None):
        """The JSON result of `perfgate compare`."""
        done = self.run("compare", *arguments, "--format", "json", env=env)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert result["exit_code"] == done.returncode
        return result
