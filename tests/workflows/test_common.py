import shlex
from pathlib import Path

from aml.workflows.common import format_command


def test_command_round_trips_through_a_shell_parser():
    options = {
        "": [Path("my scan.xy")],
        "seed": 0,
        "labels": None,
        "all_sites": True,
        "controls": False,
        "force": ("$(Fe)", "it's"),
    }
    assert shlex.split(format_command("identify", options)) == [
        *("aml", "identify", str(Path.cwd() / "my scan.xy"), "--seed", "0", "--all-sites"),
        *("--force", "$(Fe)", "--force", "it's"),
    ]
