"""What the layers in `nn` compute. Most are a tuned kernel beside its plain definition."""

__all__: list[str] = []
