import os
import subprocess

import pytest


@pytest.fixture
def leeway(tmp_path, monkeypatch):
    """Runs the command in a scratch folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **variables):
        command = [os.environ["LEEWAY_COMMAND"], *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | variables, check=False
        )
        assert done.returncode == status, done.stderr
        assert "Sanitizer" not in done.stderr
        return done

    return run
