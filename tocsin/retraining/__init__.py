"""Fine-tunes the model on a warehouse's labels and posts, and gates its promotion."""
