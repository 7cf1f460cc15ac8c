"""What the pytest suites share: databases, connections, private servers and small models."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
