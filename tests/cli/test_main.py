from importlib.metadata import version


def test_version(cli):
    result = cli("--version")
    assert (result.returncode, result.stdout) == (0, f"tunewright {version('tunewright')}\n")


def test_help_lists_the_commands(cli):
    result = cli("--help")
    assert result.returncode == 0
    assert "  tune " in result.stdout
    assert "  devices " in result.stdout
