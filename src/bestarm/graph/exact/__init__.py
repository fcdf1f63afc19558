"""Groups with exact distances, for graphs whose components are small enough for dense matrices."""
