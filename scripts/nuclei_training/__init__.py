"""What `train_nuclei.py` is made of. The product needs only the graph that it writes."""
