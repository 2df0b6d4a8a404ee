"""Writes places, filters on them, and their matches as GEOS and GeographicLib find them."""

import json
import math
import random
import sys
from pathlib import Path

from geographiclib.geodesic import Geodesic
from shapely import MultiPolygon, Point, Polygon, affinity, get_coordinates, to_geojson, transform

SPHERE = Geodesic(6_371_008.8, 0)
CENTRES = [(13, 55), (0, 0), (180, -17), (-179, 52), (-70, -60)]
POLAR = [(0, 90), (40, 89), (-120, -88.5)]
rng = random.Random(1)


def wrapped(lon):
    return lon - 360 * round(lon / 360) if abs(lon) > 180 else lon


def ring(lon, lat, least, most):
    """Its corners lie on a grid, so that places fall on its edges too."""
    angles = sorted(rng.uniform(0, math.tau) for _ in range(rng.choice([4, 9, 80])))
    reaches = [rng.uniform(least, most) for _ in angles]
    pairs = zip(angles, reaches, strict=True)
    corners = [(lon + r * math.cos(a), lat + r * math.sin(a)) for a, r in pairs]
    return [(round(x * 8) / 8, round(y * 8) / 8) for x, y in corners]


def area(lon, lat):
    while True:
        holes = [ring(lon, lat, 0.5, 1) for _ in range(rng.randrange(2))]
        parts = [Polygon(ring(lon, lat, 2, 5), holes), Polygon(ring(lon, lat + 8, 1, 2))]
        shape = rng.choice([parts[0], MultiPolygon(parts)])
        if shape.is_valid:
            return shape


def polygon_rule(shape):
    turned = [affinity.translate(shape, by) for by in (-360, 0, 360)]
    if rng.random() < 0.7:
        shape = transform(shape, lambda all: all * [0, 1] + [[wrapped(x), 0] for x, _ in all])
    text = rng.choice([shape.wkt, to_geojson(shape)])
    return f"in_polygon(lat, lon, '{text}')", lambda x, y: any(
        it.covers(Point(x, y)) for it in turned
    )


def circle_rule(lon, lat):
    lon, metres = wrapped(lon + rng.uniform(-2, 2)), rng.choice([3e4, 2e5, 6e5, 1.9e7])
    return (
        f"distance(lat, lon, {lat}, {lon}) <= {metres}",
        lambda x, y: SPHERE.Inverse(y, x, lat, lon, Geodesic.DISTANCE)["s12"] <= metres,
    )


def main():
    shapes = [area(*centre) for centre in CENTRES * 12]
    rules = [polygon_rule(shape) for shape in shapes]
    rules += [circle_rule(*centre) for centre in (CENTRES + POLAR) * 5]
    places = [tuple(rng.choice(get_coordinates(shape).tolist())) for shape in shapes]
    for lon, lat in CENTRES * 150:
        places.append((lon + rng.randint(-96, 96) / 16, lat + rng.randint(-96, 160) / 16))
    for _, lat in POLAR * 50:
        places.append((rng.uniform(-180, 180), math.copysign(rng.uniform(84, 90), lat)))
    events = [{"lon": wrapped(lon), "lat": lat} for lon, lat in places]

    folder = Path(sys.argv[1])
    (folder / "filters").write_text("".join(f"{text}\n" for text, _ in rules))
    (folder / "places.jsonl").write_text(
        "".join(json.dumps({"n": n, **event}) + "\n" for n, event in enumerate(events))
    )
    for n, event in enumerate(events):
        for line, (_, holds) in enumerate(rules, 1):
            if holds(event["lon"], event["lat"]):
                print(n, line)


if __name__ == "__main__":
    main()
