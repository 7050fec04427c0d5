"""The tests by which clustering joins, splits and drops clusters."""
