{% include "sortable.js" %}
{% for name in ["notices", "saving", "common", "working", "words", "cards", "boxes", "zooming", "image", "viewer", "dropping", "grid", "selecting", "review"] %}

{% include "web/" ~ name ~ ".js" %}
{% endfor %}
