# Build from the repository's root: docker build -f docker/Dockerfile .

FROM python:3.14-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source && cp /source/requirements.lock /wheel

# Only this stage has a compiler.
FROM python:3.14-bookworm AS gensim
# hadolint ignore=DL3013
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/requirements.lock --no-deps \
      /wheel/*.whl filelock numpy platformdirs setuptools \
    && python -c "from tocsin.runtime.gensim_install import ensure_gensim_installed; ensure_gensim_installed()"

# Flume publishes no image, so it gets the very jars that the cluster tests run.
FROM maven:3.10-eclipse-temurin-25 AS jars
COPY tests/support/servers/resources/flume.xml tests/support/servers/resources/postgresql.xml /parts/
RUN for part in flume postgresql; do \
      mvn -B -q -f "/parts/$part.xml" dependency:copy-dependencies \
        -Dmdep.stripVersion -DoutputDirectory="/jars/$part" || exit; \
    done

FROM eclipse-temurin:25-jre AS flume
COPY --from=jars /jars/flume /opt/flume/lib
COPY flume_conf/*.conf tests/support/servers/resources/log4j.properties /opt/flume/conf/
RUN useradd --uid 50000 --gid 0 tocsin && install -d -o tocsin /var/lib/flume
USER 50000
ENTRYPOINT ["java", "-Xmx1g", "-cp", "/opt/flume/conf:/opt/flume/lib/*", "org.apache.flume.node.Application", "-n", "tocsin"]
CMD ["-f", "/opt/flume/conf/http.conf"]

FROM apache/airflow:slim-3.4.1-python3.14 AS airflow
USER 0
COPY --from=flume /opt/java/openjdk /opt/java/openjdk
COPY --from=jars /jars/postgresql /opt/jdbc
COPY --from=gensim --chown=airflow:0 /usr/local/share/tocsin /home/airflow/.local/share/tocsin
RUN install -d -o airflow -g 0 /var/lib/tocsin /opt/airflow/state
USER 50000
# hadolint ignore=DL3013
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/requirements.lock \
      "apache-airflow[postgres]==$AIRFLOW_VERSION" "$(echo /wheel/*.whl)[airflow,train]" \
    && ln -s "$(tocsin path dags)" /opt/airflow/dags/tocsin-dags
ENV JAVA_HOME=/opt/java/openjdk XDG_STATE_HOME=/var/lib/tocsin

# The same user as in Airflow's image, since the two share a volume.
FROM python:3.14-slim-bookworm AS tocsin
COPY --from=flume /opt/java/openjdk /opt/java/openjdk
COPY --from=jars /jars/postgresql /opt/jdbc
COPY --from=gensim /usr/local/share/tocsin /usr/local/share/tocsin
# hadolint ignore=DL3013
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /wheel/requirements.lock /wheel/*.whl \
    && useradd --create-home --uid 50000 --gid 0 tocsin \
    && install -d -o tocsin -g 0 /var/lib/tocsin
ENV JAVA_HOME=/opt/java/openjdk XDG_STATE_HOME=/var/lib/tocsin
USER 50000
WORKDIR /var/lib/tocsin
ENTRYPOINT ["tocsin"]
CMD ["--help"]
