"""What the service, its client and the table kind must spell alike."""

from yfs.ids import format_id

SERVICE = "/yfs.kv.v1.Kv"
KIND = "dynamic"
SCHEMA = "key:bytes,value:bytes"
BY_ROW_SET = "#"
"""A request can name a table's rows by this and their set's id, whatever the table is called."""


def row_set_name(row_set: int) -> str:
    return BY_ROW_SET + format_id(row_set)
