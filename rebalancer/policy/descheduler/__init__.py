"""Import of kubernetes-sigs/descheduler policies: each field is carried over or gets a note."""
