{% for name in ["sortable", "web/notices", "web/saving", "web/common", "web/dropping", "web/selecting", "web/review"] %}
{% include name ~ ".js" %}

{% endfor %}
