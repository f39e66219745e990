import json

import tunewright as tw


def test_table_names_every_device(cli):
    result = cli("devices")
    assert result.returncode == 0, result.stderr
    first_words = [line.split()[0] for line in result.stdout.splitlines() if line.strip()]
    assert {device.name for device in tw.devices()} <= set(first_words)


def test_json_follows_the_settings(cli):
    devices = json.loads(cli("devices", "--json", TUNEWRIGHT_THREADS="1").stdout)["devices"]
    (cpu,) = [device for device in devices if device["name"] == "cpu"]
    assert cpu["threads"] == 1
    assert cpu["target"]
    assert cpu["description"]


def test_bad_setting_is_a_message(cli):
    result = cli("devices", TUNEWRIGHT_THREADS="many")
    assert result.returncode == 2
    assert "TUNEWRIGHT_THREADS" in result.stderr
    assert "Traceback" not in result.stderr
