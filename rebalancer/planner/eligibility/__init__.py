"""May a pod go, and by which method?"""
