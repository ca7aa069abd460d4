{% for name in ["sortable", "web/notices", "web/saving", "web/common", "web/dropping", "web/selecting", "web/cards", "web/review", "web/boxes", "web/image"] %}
{% include name ~ ".js" %}

{% endfor %}
