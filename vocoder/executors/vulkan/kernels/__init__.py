"""For each op: which shader runs it, with what weights, arguments and grid."""
