import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

CHECKS = [not_a_server_error, response_schema_conformance, status_code_conformance]


# The server draws list ids from `random` in its own thread, which Hypothesis takes for a strategy doing so.
@pytest.mark.filterwarnings("ignore:Do not use the `random` module")
def test_generated_requests_meet_no_5xx_and_answers_fit_the_schema(start):
    api = start().plant()
    operations = [
        found.ok() for found in schemathesis.openapi.from_url(f"{api.url}/openapi.json").get_all_operations()
    ]
    assert len(operations) >= 18
    for operation in operations:
        modes = list(GenerationMode) if operation.query or operation.body else [GenerationMode.POSITIVE]
        for mode in modes:

            @given(operation.as_strategy(generation_mode=mode))
            @settings(
                max_examples=8,
                derandomize=True,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            def call(case):
                case.validate_response(case.call(timeout=60), checks=CHECKS)

            call()
