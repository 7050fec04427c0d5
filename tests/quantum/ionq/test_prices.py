from pathlib import Path

from ionq_stand_in import FORTE


def test_a_dry_run_needs_no_key_and_writes_nothing(cli):
    status, output, _ = cli("run", "--backend", FORTE, "--budget", 40, "--no-frugal", "--dry-run")
    assert status == 0
    assert "780 circuits of 1,024 shots" in output
    assert f"${780 * 1024 * (175 * 0.0001645 + 96 * 0.001121):,.2f}" in output
    assert not list(Path().iterdir())
