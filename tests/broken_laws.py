import pytest

from refpiggy.testing import BrokenLaws


def broken_laws(check, *arguments, **options):
    """The counter-examples that a family of laws must find in a planted fault."""
    with pytest.raises(BrokenLaws) as caught:
        check(*arguments, **options)
    return caught.value.counter_examples
