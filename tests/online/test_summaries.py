"""The types that describe the results are true of real ones, and leave no key out."""

from types import UnionType
from typing import get_args, get_origin, get_type_hints, is_typeddict

import pytest

from rigctl.core import registry


def check(value, kind, place):
    if is_typeddict(kind):
        fields = get_type_hints(kind)
        assert kind.__required_keys__ <= set(value) <= set(fields), place
        for key, item in value.items():
            check(item, fields[key], f"{place}.{key}")
    elif get_origin(kind) in (list, dict):
        assert isinstance(value, get_origin(kind)), place
        for item in value.values() if isinstance(value, dict) else value:
            check(item, get_args(kind)[-1], place)
    else:
        assert type(value) in (get_args(kind) if isinstance(kind, UnionType) else [kind]), place


@pytest.mark.parametrize("name", ["fly_session", "mouse_session"])
def test_every_result_belongs_to_one_analysis_and_has_its_type(name, request):
    results = dict(request.getfixturevalue(name).results)
    assert results
    for analysis in registry.online_analyses().values():
        own = {key: results.pop(key) for key in get_type_hints(analysis.Summary) if key in results}
        check(own, analysis.Summary, analysis.title)
    assert set(results) <= {"notices", "alarms"}
