{% include "sortable.js" %}

{% include "web/common.js" %}

{% include "web/review.js" %}
