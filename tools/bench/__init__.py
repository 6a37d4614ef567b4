"""Times yfs beside its peers on the same work, and checks that they give the same answers.

To add an area, write a module in `areas/` with a `run(bench)`, and name it in `areas.AREAS`.
"""
