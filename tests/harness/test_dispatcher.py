import pytest

from polychrome.harness import Dispatcher, Registry


@pytest.mark.parametrize("method", ["call", "get_prompt", "read_resource", "shortlist"])
async def test_a_dispatcher_that_was_never_opened_says_how_to_open_it(method):
    with pytest.raises(RuntimeError, match="async with Dispatcher"):
        await getattr(Dispatcher(Registry("agents")), method)("notes__read")
