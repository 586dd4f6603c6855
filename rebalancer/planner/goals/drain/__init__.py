"""The goal `drain`: pods leave a node that is going, without downtime."""
