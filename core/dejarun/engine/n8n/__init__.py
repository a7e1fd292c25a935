"""The evaluation of `expressions: n8n`. No other workflow imports this package."""
