import pickle

from aml.core.errors import InputError, Parameter


def test_message_keeps_parameters_through_nesting_and_pickling():
    name, cost = "--unit.csv", 1234.5
    advice = t"Give {Parameter('max_cost', '10')}"
    inner = InputError(t"{name!r} costs ${cost:,.2f}. {advice}.")
    error = pickle.loads(pickle.dumps(InputError(t"Row {3}: {inner}")))
    assert str(error) == "Row 3: '--unit.csv' costs $1,234.50. Give --max-cost 10."
    assert error.parameters == [Parameter("max_cost", "10")]
    assert error.format_message(lambda parameter: f"[{parameter.name}]", str.upper) == (
        "ROW 3: '--UNIT.CSV' COSTS $1,234.50. GIVE [max_cost]."
    )
