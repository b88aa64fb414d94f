# What a page's commands need before they run, and what must hold after. PAGE is the file's name without `.md`.
# test_commands.py calls before_PAGE and after_PAGE, where there are any, in a new folder with a copy of configs/.

eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || return 1
        sleep 0.1
    done
}

holds() {
    [ "$(weir "${@:2}" sql --format csv "$1" | tail -n 1)" = true ]
}

# Starts a server or a demo in the background, and returns once it is up.
serve() {
    local log
    log=$(mktemp -p .)
    "$@" >"$log" 2>&1 &
    until grep -qE 'serving http|Ctrl-C stops' "$log"; do
        kill -0 $! || { cat "$log" && return 1; }
        sleep 0.1
    done
}

shipped() {
    cp configs/* .
    cp "$1.toml" weir.toml
}

# 1,200 fixes of four buses, over five minutes from this time.
fixes() {
    echo vehicle,time,lat,lon,speed
    seq 0 1199 | awk -v start="$(date -d "$1" +%s)" '{ print "bus" $1 % 4 "," start + int($1 / 4) ",30.27,-97.74,35" }'
}

city() {
    cp "$TESTS/city.toml" weir.toml
    serve weir run
}

city_with_fixes() {
    city
    fixes 2026-05-02T08:00Z | weir import gps -
}

raise_too_high() {
    curl "http://127.0.0.1:8080/v1/streams/signal?sensor=s1&time=$(date +%s)&value=2"
    eventually holds "SELECT count(*) = 1 FROM alerts WHERE rule = 'too_high'"
}

before_README() { cp "$WEIR_TEST_DATA/vehicle-gps/austin-capmetro/2017-03-21.csv" .; }
after_README() {
    holds "SELECT count(*) > 0 FROM traffic WHERE status = 'ok'"
    eventually holds "SELECT count(*) > 0 FROM gps WHERE timestamp > now() - INTERVAL '1 hour'"
}

before_access() { NAME=a-secret; }

before_alarms() { shipped water; }

before_api() {
    sed -i 's/"G1"/"G8"/' configs/austin.geojson
    city
    raise_too_high
    fixes 2026-05-02T08:00Z >fixes.csv
    fixes 2026-05-02T08:00Z | sed -n 2,4p >>fixes.csv
}

before_clients() {
    city_with_fixes
    WEIR_TOKEN=
}

before_clusters() {
    shipped signals
    serve weir run
}

after_edges() {
    holds "SELECT count(*) = 1 FROM gps" -c configs/edge.toml
    eventually holds "SELECT state = 'up' FROM weir_links" -c configs/hub.toml
}

before_feeds() { cp "$WEIR_TEST_DATA/gtfs-realtime/mississauga-1.pb" VehiclePositions.pb; }
after_feeds() { holds "SELECT count(*) > 0 FROM buses" -c configs/gtfs.toml; }

before_files() {
    city
    fixes 2026-05-04T08:00Z | sed -n 1,100p >monday.csv
    weir sql -o tuesday.parquet \
        "FROM (VALUES ('bus1', '2026-05-05T08:00:00Z', 30.27, -97.74, 35)) AS fix (vehicle, time, lat, lon, speed)"
}
after_files() { holds "SELECT (SELECT count(*) FROM gps) = 100 AND (SELECT count(*) FROM trial) = 99"; }

before_floods() { cp "$WEIR_TEST_DATA/flood/dem/fort-worth-dem.tif" .; }

before_flows() { city; }
after_flows() { holds "SELECT count(*) > 0 FROM wet" -c storm/weir.toml; }

before_jobs() { city_with_fixes; }

before_networks() {
    weir simulate town
    cp town/water.inp .
}

before_placement() { cp "$WEIR_TEST_DATA/mesh/freifunk-leipzig.json" .; }

before_rules() {
    shipped signals
    serve weir run
    raise_too_high
}

before_samples() { fixes 2026-05-02T08:00Z >fixes.csv; }

before_spatial() { cp "$WEIR_TEST_DATA"/lisa/columbus/* .; }

before_sql() { city_with_fixes; }

before_transports() { city; }

before_windows() { shipped signals; }

# The configurations that no page and no test in tests/e2e runs.

run_sensors() {
    serve weir -c configs/sensors.toml run
    eval "$(sed -n 's/^# *mosquitto_pub/mosquitto_pub/p' configs/sensors.toml)"
    holds "SELECT count(*) = 1 FROM pressure" -c configs/sensors.toml
}

run_fleet() {
    local name
    for name in WALL_TOKEN FLEET_TOKEN ADMIN_TOKEN PSEUDONYM_SECRET; do export "$name=$name$name"; done
    printf 'user root\nlistener 1883 127.0.0.1\nallow_anonymous true\n' >mosquitto.conf
    mosquitto -c mosquitto.conf &
    serve weir -c configs/fleet.toml run
    arrives() {
        mosquitto_pub -q 1 -t fleet/bus1/gps \
            -m "{\"vehicle\": \"bus1\", \"time\": $(date +%s), \"lat\": 30.27, \"lon\": -97.74}"
        holds "SELECT count(*) > 0 FROM gps WHERE vehicle <> 'bus1'" -c configs/fleet.toml
    }
    eventually arrives
}
