"""The files that people write: the policy and cycles, as frozen pydantic models."""
