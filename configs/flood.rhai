// What if the soil were wetter? For flood.toml, on a running server:
//
//     weir demo flood --folder storm &
//     weir -c storm/weir.toml script configs/flood.rhai [CURVE_NUMBER]

let curve_number = if args.is_empty() { 92.0 } else { parse_float(args[0]) };

for component in find(#{ basin: "river" }) {
    print(`${component.id} is ${component.state}`);
}

// The same model over the same rain, into the table `wet`. The running view is not touched.
let model = find(#{ basin: "river", measures: "flow" })[0].name;
let changes = #{};
changes[model] = #{ curve_number: curve_number };
scenario("wet", #{ view: model, set: changes });

// The two forecasts as issued in the scenario's last interval.
let peaks = sql(`
    SELECT catchment, round(peak_flow) AS usual, round(max(wet.flow)) AS wet
    FROM ${model}_outlook JOIN wet USING (time, catchment)
    WHERE wet.time = (SELECT max(time) FROM wet)
    GROUP BY 1, 2 ORDER BY 3 DESC`);
for peak in peaks {
    print(`${peak.catchment} peaks at ${peak.usual} m³/s, and on wet soil at ${peak.wet}`);
}
