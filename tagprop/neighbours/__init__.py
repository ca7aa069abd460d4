"""From vectors to neighbourhoods. A *query* is an image whose neighbours are sought among the *references*.

A *base distance* is that of one descriptor, scaled to a mean of 1. The *equal combination* is their mean.
"""
