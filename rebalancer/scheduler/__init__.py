"""What admission and kube-scheduler will do with a replacement pod."""
