"""What the hosted model providers take, refuse, answer and bill. It does no I/O.

No rule comes from what Convoke sends. The shapes are the official SDKs' own request types. The
rest is from their documentation, from the checks against the live services that Pydantic AI 2.85
records in its `profiles` and `providers`, from LiteLLM's table of models, and from the errors that
public bug reports quote.
"""
