"""A page to print for each loading of the vials."""

from collections.abc import Sequence
from typing import Any

import jinja2

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Loadings of {{ protocol }}</title>
<style>
body { font: 12pt/1.4 system-ui, sans-serif; max-width: 48em; margin: 1em auto; }
section + section { break-before: page; }
table { border-collapse: collapse; width: 100%; }
th, td { border: 1px solid #555; padding: .35em .6em; text-align: left; }
pre { white-space: pre-wrap; }
</style>
{% for loading in loadings %}<section>
<h1>Loading {{ loading.number }} of {{ loadings | length }}</h1>
<p>{{ protocol }} on {{ rig_name }}: {{ loading.plan.conditions | length }} conditions,
{{ loading.plan.n_trials }} trials,
about {{ (loading.plan.duration_s / 60) | round | int }} min.</p>
<p>Animal ______________ Date ______________ Loaded by ______________</p>
<table>
<tr><th>Place</th><th>Odor line</th><th>Vial</th><th>Lot or mix</th><th>In place</th></tr>
{% for place in loading.places %}<tr><td>{{ place.valve }}</td><td>{{ place.line }}</td>
<td>{% if place.odor %}<b>{{ place.odor }}</b>{% else %}not used{% endif %}</td>
<td></td><td>{% if place.odor %}&#9744;{% endif %}</td></tr>
{% endfor %}</table>
<p>Put no other vial in a place that is not used. With the vials in place, and rigctl's window
closed:</p>
<pre>rigctl load "{{ protocol }}" --rig "{{ rig }}" --loading {{ loading.number }} \
--code {{ loading.code }}
rigctl run "{{ protocol }}" --rig "{{ rig }}" --set loading={{ loading.number }} \
--set subject.id=ANIMAL --out ANIMAL-{{ loading.number }}.zarr</pre>
</section>{% endfor %}
</html>
"""


def page(loadings: Sequence[Any], protocol: str, rig: str, rig_name: str) -> str:
    template = jinja2.Environment(autoescape=True).from_string(_PAGE)
    return template.render(loadings=loadings, protocol=protocol, rig=rig, rig_name=rig_name)
