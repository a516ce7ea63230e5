"""Alert delivery: routing to receivers, the durable outbox, the dispatcher and its sinks."""
