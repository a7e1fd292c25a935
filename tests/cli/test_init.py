from argparse import Namespace

import pytest

from dejarun_cli.commands import init


@pytest.mark.parametrize(
    ("existing", "addition"),
    [
        (b"node_modules", b"\n.env\n"),
        (b"# .env\r\n.env/\r\n", b".env\r\n"),
        (b".env\n!.env\n", b".env\n"),
        (b"/.env\n", b""),
        (b"\xef\xbb\xbf.env*\n", b""),
    ],
)
def test_init_ignores_env_in_an_existing_gitignore(tmp_path, existing, addition):
    (tmp_path / ".gitignore").write_bytes(existing)
    for _ in range(2):
        assert init.run_command(Namespace(directory=tmp_path)) == 0
        assert (tmp_path / ".gitignore").read_bytes() == existing + addition
