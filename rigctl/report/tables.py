"""Tidy tables."""

from rigctl.exchange.tidy import event_table as event_table
