"""Writes a CSV file of Austin's buses as a workbook with a title, real dates and a second sheet."""

import csv
import sys
from datetime import datetime

from openpyxl import Workbook

source, target = sys.argv[1:]
book = Workbook()
sheet = book.active
sheet.title = "Fixes"
sheet["B1"] = "Positions"
sheet.append([])
with open(source) as lines:
    rows = csv.reader(lines)
    sheet.append([None, *next(rows)])
    for vehicle, time, speed, route, trip, lat, lon, sign in rows:
        local = datetime.fromisoformat(time).replace(tzinfo=None)
        sheet.append([None, int(vehicle), local, float(speed), route, trip, float(lat), lon, sign or None])
book.create_sheet("Notes")["A1"] = "From the operator"
book.save(target)
