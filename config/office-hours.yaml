# Mend broken rules at any time, tidy only while people are at work, and pack at night.
apiVersion: rebalancer/v1
kind: Policy
goals:
  preferences:
    windows: &office-hours
      - cron: "0 9 * * 1-5"
        duration: 7h
        timeZone: Europe/Berlin
  apart:
    windows: *office-hours
  balance:
    windows: *office-hours
  consolidate:
    windows:
      - cron: "0 22 * * *"
        duration: 7h
        timeZone: Europe/Berlin
limits:
  perHour: 100
  perNamespacePerHour: 20
