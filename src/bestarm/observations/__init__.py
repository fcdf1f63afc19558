"""Tickets, counts and sums, sized by the pulls and not by the arms."""

from bestarm.observations.ledger import Ledger
from bestarm.observations.log import Log, Origin, Status
from bestarm.observations.tally import Tally

__all__ = ["Ledger", "Log", "Origin", "Status", "Tally"]
