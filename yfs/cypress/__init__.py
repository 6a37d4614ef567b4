"""Cypress, the transactional namespace.

`mutations` are the records that change it, `namespace` and `contents` apply them to a `tree`,
and `transactions` decide which `layers` that tree is seen through.
"""
