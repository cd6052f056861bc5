"""What tests ask of a client or of a command's result."""

from prometheus_client.parser import text_string_to_metric_families


def bought(client, user_id):
    """Every product in the history that the model sees."""
    return {item.product_id for item in client.next_basket(user_id, top=500).items}


def assert_refused(result, *words):
    """One clear message, and no traceback."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.lower().startswith("error: ")
    for word in words:
        assert word in last


def metric(client, name, **labels):
    samples = (one for family in text_string_to_metric_families(client.metrics()) for one in family.samples)
    return sum(one.value for one in samples if one.name == f"buyagain_{name}" and labels.items() <= one.labels.items())
