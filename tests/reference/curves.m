% Stores Octave's polyfit, interp1 and griddata answers in curves.json. Run in this folder: octave-cli curves.m
rand("seed", 1);
out.version = version();

x = cumsum(0.2 + rand(14, 1)); y = sin(x) + 0.3 * x + rand(14, 1);
at = [x(1) - 1; x; (x(1:end-1) + x(2:end)) / 2; linspace(x(1), x(end), 37)'; x(end) + 1];
out.line = struct("x", x, "y", y, "at", at);
for method = {"nearest", "linear", "spline", "pchip"}
  out.interp1.(method{1}) = interp1(x, y, at, method{1});
  out.extrap.(method{1}) = interp1(x, y, at, method{1}, "extrap");
end
for degree = [1 3 6]
  [p, S] = polyfit(x, y, degree);
  value = polyval(p, at);
  % polyval's own error estimate changes when x is centred, so this is the textbook formula.
  [~, R] = qr(x .^ (0:degree), 0);
  delta = S.normr / sqrt(S.df) * sqrt(1 + sumsq((at .^ (0:degree)) / R, 2));
  out.polyfit.(sprintf("degree%d", degree)) = struct("p", p, "value", value, "delta", delta);
end

x = rand(40, 1); y = rand(40, 1); z = sin(4 * x) .* cos(3 * y);
at_x = rand(120, 1); at_y = rand(120, 1);
out.surface = struct("x", x, "y", y, "z", z, "at_x", at_x, "at_y", at_y);
for method = {"nearest", "linear"}
  out.griddata.(method{1}) = griddata(x, y, z, at_x, at_y, method{1});
end

file = fopen("curves.json", "w"); fputs(file, [jsonencode(out) "\n"]); fclose(file);
