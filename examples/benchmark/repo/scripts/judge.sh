#!/bin/sh
# Stands in for a model: gives a point for a figure, and another for naming the blog.
awk '
    /^Output [AB]:$/ { side = substr($2, 1, 1) }
    side && /visits/ { points[side]++ }
    side && /Shelf Life/ { points[side]++ }
    END { print "Verdict: " (points["A"] > points["B"] ? "A" : points["A"] < points["B"] ? "B" : "tie") }
'
